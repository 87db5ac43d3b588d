-- The last key is the source's bookmarks. ARGV: the window in microseconds and the number of bookmarks; for each its
-- partition, its old place or '', and its new place; then for each record its deduplication field or '', and its entry.
-- Returns how many records it appended, or -1 if a bookmark is not where the batch starts.
local bookmarks, first_record = KEYS[#KEYS], 3 + 3 * ARGV[2]
for i = 3, first_record - 1, 3 do
    if (call('HGET', bookmarks, ARGV[i]) or '') ~= ARGV[i + 1] then return -1 end
end
local fresh, fields = {}, {}
for i = first_record, #ARGV, 2 do
    if ARGV[i] == '' or tonumber(call('ZSCORE', dedup_expiry, ARGV[i]) or 0) <= now then
        fresh[#fresh + 1] = ARGV[i + 1]
        if ARGV[i] ~= '' then fields[#fields + 1] = ARGV[i] end
    end
end
if #fresh > 0 then
    @require_format_2@
    @append@
end
-- Last, so that a failure cannot leave a fingerprint or a bookmark that stands for no message.
local expires = text(now + ARGV[1])
for _, field in ipairs(fields) do call('ZADD', dedup_expiry, expires, field) end
for i = 3, first_record - 1, 3 do call('HSET', bookmarks, ARGV[i], ARGV[i + 2]) end
return #fresh

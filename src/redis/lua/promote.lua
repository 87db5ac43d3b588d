-- ARGV: the most messages and bytes. Returns how many moved, the time until the next look, and the deadlines' topics.
local fresh, ids, topics, seen, bytes_left = {}, {}, {}, {}, tonumber(ARGV[2])
for _, member in ipairs(call('ZRANGE', timers, '-', '(' .. padded(now + 1), 'BYLEX', 'LIMIT', 0, ARGV[1])) do
    local id = member:sub(33)
    local entry = call('HGET', scheduled, id)
    ids[#ids + 1] = id
    if entry then
        fresh[#fresh + 1], bytes_left = entry, bytes_left - #entry
        local topic = entry:sub(19, 18 + (entry:byte(18) or 0))
        if not seen[topic] and topic:sub(1, 7) == 'outbox.' then topics[#topics + 1] = topic end
        seen[topic] = true
    end
    if not entry or call('HEXISTS', timer_of, id) == 0 then call('ZREM', timers, member) end
    if bytes_left <= 0 then break end
end
if #fresh > 0 then
    @append@
end
for _, id in ipairs(ids) do drop_timer(id) end
local first = call('ZRANGE', timers, 0, 0)[1]
return {#fresh, math.min(first and first:sub(1, 16) - now or never, 1e6), topics}

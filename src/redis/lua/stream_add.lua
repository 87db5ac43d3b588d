-- KEYS: a stream and its fences. ARGV: a reader and its token, then for each entry how many words it has, and those.
-- Returns 0 if the token is not the latest. An error ends the script, so no entry gets ahead of one that failed.
if redis.call('HGET', KEYS[2], ARGV[1]) ~= ARGV[2] then return 0 end
local call, stream, words, at = redis.call, KEYS[1], ARGV, 3
while words[at] do
    local last = at + words[at]
    call('XADD', stream, '*', unpack(words, at + 1, last))
    at = last + 1
end
return 1

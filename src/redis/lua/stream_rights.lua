-- KEYS: a stream and its fences. Fails unless the user may do all that stream_token.lua and stream_add.lua do.
local stream, fences = KEYS[1], KEYS[2]
for _, command in ipairs({{'TIME'}, {'HGETALL', fences}, {'HGET', fences, ''}, {'HSET', fences, '', ''},
                          {'HDEL', fences, ''}, {'XADD', stream, '*', '', ''}}) do
    if not redis.acl_check_cmd(unpack(command)) then
        return redis.error_reply('NOPERM the user may not run ' .. command[1])
    end
end
return 1

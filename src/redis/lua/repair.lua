-- ARGV: the highest position that any cursor has passed, the timeline that was on, then positions to check, each
-- with '!' in front if its entry cannot be decoded. Returns how many things it mended.
-- No cursor moves, so nothing finished becomes pending again.
local mended = 0
local last = math.max(ARGV[2] == timeline() and ARGV[1] or 0, call('ZRANGE', log, -1, -1, 'WITHSCORES')[2] or 0)
if tonumber(call('HGET', state, 'position') or 0) < last then
    call('HSET', state, 'position', text(last))
    mended = 1
end
for i = 3, #ARGV do
    local damaged, position = ARGV[i]:match('^(!?)(%d+)$')
    if position then
        local size = call('HSTRLEN', entries, position)
        local indexed = call('ZCOUNT', log, position, position) > 0
        if damaged == '!' and call('HEXISTS', entries, position) == 1 then
            -- Its topic is unknown, so no route can take it. It is kept where an operator can find it.
            call('HSET', held, 'damaged:' .. position, call('HGET', entries, position))
            call('HDEL', entries, position)
            size, indexed = 0, true
        end
        if size == 0 and indexed then call('ZREMRANGEBYSCORE', log, position, position) end
        if size > 0 and not indexed then call('ZADD', log, position, position .. ':' .. size) end
        if (size > 0) ~= indexed then mended = mended + 1 end
    end
end
return mended

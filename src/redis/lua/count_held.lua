-- ARGV: the reader, and how many lanes its topics share. Returns the number of its held messages, and then for each
-- topic its name, its lanes, its dead lanes, how many lanes were looked into, their messages, and the oldest one's time.
local prefix, topics = ARGV[1] .. ':', {}
local function count(key, from, to) return call('ZLEXCOUNT', key, '[' .. from, '(' .. to) end
local first = starting(lanes, prefix, 1)[1]
while first do
    topics[#topics + 1] = first:match(':(%S*) ')
    first = starting(lanes, prefix, 1, '[' .. prefix .. topics[#topics] .. '!')[1]
end
local half_share, result = math.max(math.floor(ARGV[2] / math.max(#topics, 1) / 2), 5), {}
for i, topic in ipairs(topics) do
    local from, to, seen, walked, messages, oldest = prefix .. topic .. ' ', prefix .. topic .. '!', {}, 0, 0, nil
    -- The oldest messages have been due for longest, have just been tried again, or are dead.
    for _, members in ipairs({starting(lanes, from, half_share),
                              call('ZRANGE', lanes, '(' .. to, '[' .. from, 'BYLEX', 'REV', 'LIMIT', 0, half_share)}) do
        for _, member in ipairs(members) do
            local queue = prefix .. member:sub(#from + 17)
            local head = not seen[queue] and starting(queues, queue .. ':', 1)[1]
            if head then
                seen[queue], walked, messages = true, walked + 1, messages + count(queues, queue .. ':', queue .. ';')
                if not oldest or head:sub(-16) < oldest then oldest = head:sub(-16) end
            end
        end
    end
    local entry = oldest and call('HGET', held, prefix .. oldest) or ''
    result[i] = {topic, count(lanes, from, to), count(lanes, from .. padded(never), to), walked, messages,
                 #entry >= 8 and struct.unpack('>d', entry) or now}
end
return {count(queues, prefix, ARGV[1] .. ';'), result}

-- An entry with no payload and no headers.
local function without_body(entry)
    local at, size, scale = 27 + (entry:byte(26) or 0), 0, 1
    repeat
        local byte = entry:byte(at)
        if not byte or scale > 2 ^ 28 then return entry:sub(1, 300) end
        at, size, scale = at + 1, size + byte % 128 * scale, scale * 128
    until byte < 128
    return entry:sub(1, at - 1 + math.max(size - 1, 0)) .. '\0'
end

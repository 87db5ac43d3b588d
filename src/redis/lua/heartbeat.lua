-- ARGV: the owner, the time to live, the readers it could run, and those it wants; both lists with a space around each id.
-- Then a reader and a text for each that is in trouble. Returns the timeline, then a reader and an epoch for each lease held.
local owner, expires = ARGV[1], now + ARGV[2]
call('HSET', state, 'candidate:' .. owner, text(expires) .. ARGV[3])
set_origin()
local result, troubles = {timeline()}, {}
for i = 5, #ARGV, 2 do troubles[ARGV[i]] = ARGV[i + 1] end
for reader in pairs(fields('lease:')) do
    local lease = read_lease(reader)
    local ours = lease.owner == owner
    local free = lease.expires <= now and call('HEXISTS', state, 'paused:' .. reader) == 0
    if ARGV[4]:find(' ' .. reader .. ' ', 1, true) and (ours or free) then
        call('HSET', state, 'trouble:' .. reader, troubles[reader] or '')
        local epoch = lease.epoch + (ours and 0 or 1)
        write_lease(reader, {epoch = epoch, serial = lease.serial, expires = expires, owner = owner})
        result[#result + 1] = {reader, epoch}
    elseif ours then
        write_lease(reader, {epoch = lease.epoch + 1, serial = lease.serial, expires = 0, owner = ''})
        announce('leases')
    end
end
return result

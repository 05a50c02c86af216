-- Starts a build. Its key receives every add from now on, and is also the lock.
-- KEYS    the control keys
-- ARGV    the new header without the time, the size in bytes or '' for an index, the lock's TTL,
--         the header of the guard to replace or '*' for any
-- Result  nothing if another instance is building or has replaced that guard; else the header and the held keys

local function builder(of) return string.sub(of, 25, 30) end

local running = header(NEXT)
if running ~= '' and builder(running) ~= builder(ARGV[1]) and redis.call('PTTL', NEXT) >= 0 then return {} end
if ARGV[4] ~= '*' and ARGV[4] ~= header(GUARD) then return {} end
if running ~= '' then
  redis.call('UNLINK', NEXT)
end

local time, now = clock()
local new = ARGV[1] .. time
if ARGV[2] == '' then
  redis.call('HSET', NEXT, 'header', new)
else
  redis.call('SETRANGE', NEXT, HEADER_SIZE + ARGV[2] - 1, string.char(0))
  redis.call('SETRANGE', NEXT, 0, new)
end
redis.call('PEXPIRE', NEXT, ARGV[3])

local result = {new}
for _, member in ipairs(redis.pcall('ZRANGEBYSCORE', HELD, string.format('%.0f', now), '+inf')) do
  result[#result + 1] = string.sub(member, 10)
end
return result

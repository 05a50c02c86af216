-- Takes one step of a build, if the build still has its key.
-- KEYS    the control keys
-- ARGV    the build's header, the lock's TTL, and one of
--           renew
--           merge  a byte offset, bits
--           index  keys...
--           swap   the time until the next rebuild
--           abort
-- Result  1, or 0 if the build has lost its key

local step = ARGV[3]
if header(NEXT) ~= ARGV[1] then
  return step == 'swap' and header(GUARD) == ARGV[1] and 1 or 0 -- a swap may be sent twice
end

if step == 'merge' then
  local from = HEADER_SIZE + ARGV[4]
  redis.call('SET', SCRATCH, redis.call('GETRANGE', NEXT, from, from + #ARGV[5] - 1))
  redis.call('SET', SCRATCH2, ARGV[5])
  redis.call('BITOP', 'OR', SCRATCH, SCRATCH, SCRATCH2)
  redis.call('SETRANGE', NEXT, from, redis.call('GET', SCRATCH))
  redis.call('DEL', SCRATCH, SCRATCH2)
elseif step == 'index' then
  for i = 4, #ARGV do redis.call('HSETNX', NEXT, ':' .. ARGV[i], '-') end
elseif step == 'swap' then
  redis.call('UNLINK', GUARD)
  redis.call('RENAME', NEXT, GUARD)
  redis.call('PERSIST', GUARD)
  redis.call('SET', FRESH, 1, 'PX', ARGV[4])
elseif step == 'abort' then
  redis.call('UNLINK', NEXT)
end
redis.call('PEXPIRE', NEXT, ARGV[2])
return 1

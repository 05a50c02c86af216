-- Records that a claimed request was executed.
-- KEYS: the id's record, the agenda.
-- ARGV: id, the request as claim.lua returned it.
-- Result: 1 if another request is now due for the id, else 0.
local record, agenda, id = KEYS[1], KEYS[2], ARGV[1]

-- A worker that outlived its lease must not finish the request after its own.
if redis.call('HGET', record, 'next') ~= ARGV[2] then
  return 0
end

local after = redis.call('HGET', record, 'after')
if after then
  redis.call('HSET', record, 'next', after)
  redis.call('HDEL', record, 'after')
  redis.call('ZADD', agenda, 0, id)
  return 1
end

-- Only now does the record get its expiry, so no outage is long enough to lose work.
redis.call('HDEL', record, 'next')
redis.call('ZREM', agenda, id)
redis.call('PEXPIREAT', record, redis.call('HGET', record, 'forget'))
return 0

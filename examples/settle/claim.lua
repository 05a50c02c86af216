-- Leases an id that is due to the caller, by putting it off for that long.
-- KEYS: the id's record, the agenda.
-- ARGV: id, lease (ms).
-- Result: the request to execute, as JSON, or nil if none is due.
local record, agenda, id = KEYS[1], KEYS[2], ARGV[1]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local due = tonumber(redis.call('ZSCORE', agenda, id))
if not due or due > now then
  return false
end

local request = redis.call('HGET', record, 'next')
if not request then -- the record was deleted or evicted
  redis.call('ZREM', agenda, id)
  return false
end
-- From here on the score is the end of a lease, which submit.lua must not take for the end of the hold.
redis.call('HDEL', record, 'holding')
redis.call('ZADD', agenda, now + ARGV[2], id)
return request

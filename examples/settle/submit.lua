-- Records a request, and decides what it leads to.
-- KEYS: the id's record, the agenda.
-- ARGV: id, ref, bid, the request as JSON, hold (ms), memory (ms).
-- Result: {outcome, ms until the id needs a worker or -1 if it needs none}.
local record, agenda = KEYS[1], KEYS[2]
local id, ref, bid, request = ARGV[1], 'ref:' .. ARGV[2], ARGV[3], ARGV[4]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function decide()
  local first = redis.call('HGET', record, 'bid')
  if not first then
    redis.call('HSET', record, 'bid', bid, 'next', request, 'holding', 1, 'forget', now + ARGV[6])
    redis.call('ZADD', agenda, now + ARGV[5], id)
    return 'held'
  end

  -- The deadline decides whether this is in time, not whether a worker has noticed it.
  local in_time = redis.call('HDEL', record, 'holding') == 1
    and now < (tonumber(redis.call('ZSCORE', agenda, id)) or 0)
  local better = tonumber(bid) > tonumber(first)
  if in_time then
    if better then
      redis.call('HSET', record, 'next', request)
    end
    redis.call('ZADD', agenda, now, id)
  elseif better then
    -- It queues behind an unfinished first, whose lease NX leaves alone.
    if redis.call('HSETNX', record, 'next', request) == 0 then
      redis.call('HSET', record, 'after', request)
    end
    redis.call('ZADD', agenda, 'NX', now, id)
    redis.call('PERSIST', record)
  end
  return better and 'won' or 'lost'
end

-- A request that is sent again gets the answer it got before.
local outcome = redis.call('HGET', record, ref)
if not outcome then
  if redis.call('HGET', record, 'requests') == '2' then
    return {'third', -1}
  end
  outcome = decide()
  redis.call('HSET', record, ref, outcome)
  redis.call('HINCRBY', record, 'requests', 1)
end

local due = tonumber(redis.call('ZSCORE', agenda, id))
return {outcome, due and math.max(due - now, 0) or -1}

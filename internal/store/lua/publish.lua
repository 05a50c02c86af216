-- Adds keys to the guard and to the one being built, then numbers a change and tells the followers.
-- KEYS    the control keys
-- ARGV    1     the message
--         2, 3  the guard's header as the caller knows it, and the edit for it
--         4, 5  the same for the guard being built
--         6     an id for index stamps
--         7, 8  a writer or '', and how long it holds the keys: 0 when it lets go
--         9...  the keys
-- An edit is 'none', 'drop', 'index', or bit offsets in decimal.
-- Result  1 and the feed's fields and values; or, with nothing done, 0 and the two headers if they are not those given

if ARGV[3] ~= 'none' and (header(GUARD) ~= ARGV[2] or header(NEXT) ~= ARGV[4]) then
  return {0, {header(GUARD), header(NEXT)}}
end
ignore_memory_limit()
local time, now = clock()

local function edit(guard, how)
  if how == 'drop' then
    redis.call('UNLINK', guard)
  elseif how == 'index' then
    for i = 9, #ARGV do redis.call('HSET', guard, ':' .. ARGV[i], ARGV[6] .. time) end
  else
    for offset in string.gmatch(how, '%d+') do
      if redis.call('GETBIT', guard, offset) == 0 then redis.call('SETBIT', guard, offset, 1) end
    end
  end
end
edit(GUARD, ARGV[3])
edit(NEXT, ARGV[5])

-- A build that starts during a write finds its keys here, in case the writer dies right after its commit.
local writer, ttl = ARGV[7], tonumber(ARGV[8])
if writer ~= '' then
  if type(redis.pcall('ZREMRANGEBYSCORE', HELD, 0, string.format('%.0f', now))) ~= 'number' then redis.call('DEL', HELD) end
  for i = 9, #ARGV do
    if ttl > 0 then
      redis.call('ZADD', HELD, string.format('%.0f', now + ttl), writer .. ARGV[i])
    else
      redis.call('ZREM', HELD, writer .. ARGV[i])
    end
  end
  if ttl > 0 and redis.call('PTTL', HELD) < ttl then redis.call('PEXPIRE', HELD, ARGV[8]) end
end

local epoch = text('HGET', FEED, 'epoch')
if epoch == '' then return {1, {}} end
redis.call('HINCRBY', FEED, 'seq', 1)
-- An index has no mirror, so this is how a follower can tell one that came back from an older snapshot.
if redis.call('TYPE', GUARD).ok == 'hash' then redis.call('HSET', GUARD, 'seq', redis.call('HGET', FEED, 'seq')) end
-- If this user may not publish, the followers find a gap and drop their copies.
redis.pcall('PUBLISH', FEED .. ':' .. epoch, redis.call('HGET', FEED, 'seq') .. ' ' .. ARGV[1])
return {1, feed_state()}

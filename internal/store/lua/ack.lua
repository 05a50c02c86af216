-- Registers a follower, renews its lease and acknowledges what it has applied.
-- KEYS    the control keys
-- ARGV    the epoch, the follower's field, its record
-- Result  nothing if the epoch has ended; else the sequence number, the guard's header, and '1' unless a rebuild is due

if text('HGET', FEED, 'epoch') ~= ARGV[1] then return {} end
ignore_memory_limit()
redis.call('HSET', FEED, ARGV[2], ARGV[3])
return {redis.call('HGET', FEED, 'seq'), header(GUARD), text('GET', FRESH)}

-- Makes sure that the feed has an epoch, and that the guard can't have missed an add.
-- KEYS    the control keys
-- ARGV    an id for a new epoch, 1 if the caller lost its link since it last joined
-- Result  the feed's fields and values

ignore_memory_limit()
local run = string.match(text('INFO', 'server'), 'run_id:(%x+)') or ''
local known = text('HGET', FEED, 'run')

if text('HGET', FEED, 'epoch') == '' or (run ~= '' and known ~= '' and run ~= known) then
  local t = redis.call('TIME')
  redis.call('UNLINK', FEED, GUARD, NEXT)
  redis.call('HSET', FEED, 'epoch', ARGV[1] .. '-' .. t[1] .. '.' .. t[2], 'seq', 0)
elseif ARGV[2] == '1' and (run == '' or known == '') then
  redis.call('UNLINK', GUARD, NEXT) -- the server may have restarted from an older snapshot
end
if run ~= '' then redis.call('HSET', FEED, 'run', run) end
return feed_state()

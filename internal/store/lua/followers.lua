-- Removes the given followers, unless they have renewed since the caller read their records.
-- KEYS    the control keys
-- ARGV    per follower: its field, and the record that the caller read or '' for any
-- Result  the feed's fields and values

for i = 1, #ARGV, 2 do
  local record = text('HGET', FEED, ARGV[i])
  if record ~= '' and (ARGV[i + 1] == '' or ARGV[i + 1] == record) then redis.call('HDEL', FEED, ARGV[i]) end
end
return feed_state()

-- Ends each lease that is still there, by replacing or deleting it.
-- KEYS    entries
-- ARGV    per key: the lease's token or the id at its start, the new content or '', its TTL
-- Result  per key: 1 if the lease was there and the key is now as asked

local result = {}
for i, key in ipairs(KEYS) do
  local a = (i - 1) * 3
  local token, content = ARGV[a + 1], ARGV[a + 2]
  result[i] = 0
  if text('GETRANGE', key, 0, #token) == LEASE .. token then
    local stored = content ~= '' and redis.pcall('SET', key, content, 'PX', ARGV[a + 3]).ok
    if not stored then redis.call('DEL', key) end
    if stored or content == '' then result[i] = 1 end
  end
end
return result

-- Fails unless the master of each key takes writes. It changes nothing.
-- KEYS    any
-- Result  per key: 0

local result = {}
for i, key in ipairs(KEYS) do
  if redis.call('SET', key, '', 'NX') then redis.call('DEL', key) end
  result[i] = 0
end
return result

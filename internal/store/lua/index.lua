-- Looks keys up in the index, and removes each one that has the given stamp.
-- KEYS    the guard, once per lookup
-- ARGV    per lookup: the header that the caller trusts, a key, the stamp to remove or '', the least sequence number
-- Result  per lookup: the key's stamp, '' if it isn't there, or 0 if the guard is not that index or is older

local result = {}
for i, guard in ipairs(KEYS) do
  local a = (i - 1) * 4
  local field = ':' .. ARGV[a + 2]
  local found = redis.pcall('HMGET', guard, 'header', field, 'seq')
  local rewound = found[3] and tonumber(found[3]) < tonumber(ARGV[a + 4])
  result[i] = found[1] == ARGV[a + 1] and not rewound and (found[2] or '') or 0
  if result[i] ~= '' and result[i] == ARGV[a + 3] then redis.call('HDEL', guard, field) end
end
return result

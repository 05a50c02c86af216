-- Deletes each key's value, not-found, lease or stamp. A hold stays, with one holder removed and one added.
-- KEYS    entries or tags
-- ARGV    per key: the holder to remove or '', the holder to add or '', its TTL
-- Result  per key: 0

local _, now = clock()
local result = {}
for i, key in ipairs(KEYS) do
  local a = (i - 1) * 3
  local remove, add = ARGV[a + 1], ARGV[a + 2]
  local records = {}
  if text('GETRANGE', key, 0, 0) == HOLD then
    for _, record in ipairs((holders(redis.call('GET', key), now))) do
      local holder = string.sub(record, 1, 9)
      if holder ~= remove and holder ~= add then records[#records + 1] = record end
    end
  end
  if add ~= '' then records[#records + 1] = add .. string.format('%013.0f', math.min(now + ARGV[a + 3], 1e13 - 1)) end

  redis.call('DEL', key) -- the first write, which lets the script run when Redis is out of memory
  if #records > 0 then
    local hold = HOLD .. table.concat(records)
    local _, last = holders(hold, now)
    redis.call('SET', key, hold, 'PX', string.format('%.0f', last - now))
  end
  result[i] = 0
end
return result

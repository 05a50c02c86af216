-- Takes a lease on each key that is absent or still holds what the caller saw, unless it is held.
-- KEYS    entries
-- ARGV    per key: the head that the caller saw, an id, the lease's body, 1 to carry the old value, the TTL
-- Result  per key: its content afterwards

local time, now = clock()
local result = {}
for i, key in ipairs(KEYS) do
  local a = (i - 1) * 5
  local lease, ttl = LEASE .. ARGV[a + 2] .. time .. '0' .. ARGV[a + 3], ARGV[a + 5]
  if redis.call('SET', key, lease, 'NX', 'PX', ttl) then
    result[i] = lease
  else
    local content = text('GET', key)
    local unchanged = string.sub(content, 1, 18) == ARGV[a + 1]
    if (unchanged or content == '') and #holders(content, now) == 0 then
      content = unchanged and ARGV[a + 4] == '1' and lease .. content or lease
      redis.call('SET', key, content, 'PX', ttl)
    end
    result[i] = content
  end
end
return result

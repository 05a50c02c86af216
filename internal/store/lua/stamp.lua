-- Makes each tag's stamp last for at least the TTL. Given an id, it stamps a tag that has no stamp and isn't held.
-- KEYS    tags
-- ARGV    per key: an id or '', the TTL
-- Result  per key: its content afterwards

local time, now = clock()
local result = {}
for i, key in ipairs(KEYS) do
  local id, ttl = ARGV[2 * i - 1], ARGV[2 * i]
  local content = text('GET', key)
  if #content == 17 and string.sub(content, 1, 1) == STAMP then
    if redis.call('PTTL', key) < tonumber(ttl) then redis.call('PEXPIRE', key, ttl) end
  elseif id ~= '' and #holders(content, now) == 0 then
    content = STAMP .. id .. time
    redis.call('SET', key, content, 'PX', ttl)
  end
  result[i] = content
end
return result

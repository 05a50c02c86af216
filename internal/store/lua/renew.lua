-- Extends each lease that is still there, and advances its beat to show that the owner lives.
-- KEYS    entries
-- ARGV    per key: the lease's token, the TTL
-- Result  per key: 0

local result = {}
for i, key in ipairs(KEYS) do
  local head = text('GETRANGE', key, 0, 17)
  if string.sub(head, 1, 17) == LEASE .. ARGV[2 * i - 1] then
    redis.call('PEXPIRE', key, ARGV[2 * i])
    redis.call('SETRANGE', key, 17, string.char((string.byte(head, 18) + 1) % 256))
  end
  result[i] = 0
end
return result

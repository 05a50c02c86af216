-- What precedes every script on the control keys, which all get the same KEYS.

local FEED, GUARD, NEXT, FRESH, HELD, SCRATCH, SCRATCH2 = unpack(KEYS)
local HEADER_SIZE = 40

-- A script whose first write is a delete runs to its end even when Redis is out of memory.
local function ignore_memory_limit() redis.call('DEL', SCRATCH) end

-- The header of a guard: '' if there is none, and '?' if the key holds something else.
local function header(key)
  local kind, found = redis.call('TYPE', key).ok, ''
  if kind == 'none' then return '' end
  if kind == 'string' then found = text('GETRANGE', key, 0, HEADER_SIZE - 1) end
  if kind == 'hash' then found = text('HGET', key, 'header') end
  return #found == HEADER_SIZE and found or '?'
end

local function feed_state()
  return text('HGET', FEED, 'epoch') == '' and {} or redis.call('HGETALL', FEED)
end

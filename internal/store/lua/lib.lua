-- Functions that precede every script. The entry package describes the bytes.

local LEASE, HOLD, STAMP = string.char(0xF9), string.char(0xFA), string.char(0xFC)

-- Redis's time as 8 bytes, and in milliseconds. What a script creates includes those bytes, so that a script
-- that is sent again after a lost reply can't bring back a token that was removed in between.
local function clock()
  local t = redis.call('TIME')
  local s, us = tonumber(t[1]), tonumber(t[2])
  local function byte(n, i) return math.floor(n / 256 ^ i) % 256 end
  return string.char(byte(s, 4), byte(s, 3), byte(s, 2), byte(s, 1), byte(s, 0), byte(us, 2), byte(us, 1), byte(us, 0)),
    s * 1000 + math.floor(us / 1000)
end

-- The reply of a read, or '' if the key is absent or of another type.
local function text(...)
  local reply = redis.pcall(...)
  return type(reply) == 'string' and reply or ''
end

-- The records of a hold that are still in force, and the last of their deadlines.
local function holders(content, now)
  local live, last = {}, 0
  if string.sub(content, 1, 1) ~= HOLD or #content % 22 ~= 1 then return live, last end
  for at = 2, #content, 22 do
    local digits = string.sub(content, at + 9, at + 21)
    if string.find(digits, '%D') then return {}, 0 end
    if tonumber(digits) > now then
      live[#live + 1] = string.sub(content, at, at + 21)
      last = math.max(last, tonumber(digits))
    end
  end
  return live, last
end

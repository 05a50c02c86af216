-- Reads part of a guard's bits.
-- KEYS    the control keys
-- ARGV    the guard's header, a byte offset, a length
-- Result  the bytes, fewer at the end; or 0 if the guard has been replaced

if header(GUARD) ~= ARGV[1] then return 0 end
local from = HEADER_SIZE + ARGV[2]
if from >= redis.call('STRLEN', GUARD) then return '' end
return redis.call('GETRANGE', GUARD, from, from + ARGV[3] - 1)

-- Keeps the stream KEYS[1] small. ARGV holds its limits: entries, bytes, and
-- the milliseconds after which a frame is stale and a silent listener is gone.
local stream, entries, bytes, lifetime = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
if redis.call('EXISTS', stream) == 0 then return 0 end
redis.setresp(3) -- XINFO then answers with maps.

local function alive(group)
  local found = false
  for _, member in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
    if member.map.idle <= lifetime then
      found = true
    else
      redis.call('XGROUP', 'DELCONSUMER', stream, group, member.map.name)
    end
  end
  return found
end

-- The id of the last entry that every live group has read.
local time, sequence
for _, group in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
  if alive(group.map.name) then
    local t, s = group.map['last-delivered-id']:match('(%d+)-(%d+)')
    t, s = tonumber(t), tonumber(s)
    if not time or t < time or t == time and s < sequence then time, sequence = t, s end
  else
    redis.call('XGROUP', 'DESTROY', stream, group.map.name)
  end
end
if not time then return redis.call('DEL', stream) end

local now = redis.call('TIME')
redis.call('XTRIM', stream, 'MINID', string.format('%.0f-%.0f', time, sequence + 1))
redis.call('XTRIM', stream, 'MINID', string.format('%.0f', now[1] * 1000 + now[2] / 1000 - lifetime))
redis.call('XTRIM', stream, 'MAXLEN', entries)
-- The steps start small, so that one huge entry takes no frame behind it along.
local length, step = redis.call('XLEN', stream), 1
while length > 1 and redis.call('MEMORY', 'USAGE', stream, 'SAMPLES', 0) > bytes do
  length = length - math.min(step, math.ceil(length / 8))
  step = step * 2
  redis.call('XTRIM', stream, 'MAXLEN', length)
end
return redis.call('PEXPIRE', stream, lifetime)

-- Makes sure that the stream KEYS[1] has the group ARGV[1], and marks its member
-- ARGV[2] as alive. A new group starts at the end, and replays nothing.
local created = redis.pcall('XGROUP', 'CREATE', KEYS[1], ARGV[1], '$', 'MKSTREAM')
if created.err and not created.err:find('BUSYGROUP') then return created end
-- Redis 7.0 takes this read as a sign of life, but not a wait that ends empty.
redis.call('XREADGROUP', 'GROUP', ARGV[1], ARGV[2], 'COUNT', 1, 'STREAMS', KEYS[1], '0')
return 0

-- The last part: named values, and the entry point.
--
--   values       a hash: name -> version and JSON, joined by a tab
--   value_names  a sorted set, for look-up by prefix
--
-- Shared by all crawls:
--   crawls       a hash: prefix -> name
--   history      a hash: when the first write came, and how many there have been

local values, value_names = prefix .. "values", prefix .. "value_names"
local crawls, format, history = KEYS[2], KEYS[3], KEYS[4]

function ops.get_values(names)
  local found = {}
  for _, name in ipairs(names) do
    local value = call("HGET", values, name)
    if value then found[#found + 1] = {name, value} end
  end
  return found
end

function ops.list_values(start)
  return ops.get_values(call("ZRANGEBYLEX", value_names, "[" .. start, "(" .. start .. "\255"))
end

function ops.put_values(named)
  for name, value in pairs(named) do
    call("HSET", values, name, value)
    call("ZADD", value_names, 0, name)
  end
end

function ops.swap_value(name, value, version)
  local old = call("HGET", values, name)
  if (old and old:match("^[^\t]*")) ~= version then return false end
  ops.put_values({[name] = value})
  return true
end

function ops.delete_values(names)
  for _, name in ipairs(names) do
    call("HDEL", values, name)
    call("ZREM", value_names, name)
  end
end

function ops.clear_values_and_name()
  call("UNLINK", values, value_names)
  if call("EXISTS", prefix .. "sizes") == 0 then call("HDEL", crawls, prefix) end
end

function ops.now()
  return now
end

local STORING = set_of({"add", "update", "claim_hosts", "put_values", "swap_value"})
local operation, arguments, crawl, began_seen, writes_seen = unpack(ARGV)

-- A server that came back empty, or from an old snapshot, must not pass for a finished crawl.
local began, writes = unpack(call("HMGET", history, "began", "writes"))
if call("EXISTS", format) == 0 then return false end
if began_seen ~= "" and (began ~= began_seen or tonumber(writes) < tonumber(writes_seen)) then
  return false
end

local result = ops[operation](unpack(cjson.decode(arguments)))
settle()
if STORING[operation] then
  if call("EXISTS", prefix .. "sizes", values) > 0 then call("HSETNX", crawls, prefix, crawl) end
  began = began or time[1] .. "." .. time[2]
  call("HSETNX", history, "began", began)
  writes = whole(call("HINCRBY", history, "writes", 1))
end
return cjson.encode({result or false, began or "", writes or ""})

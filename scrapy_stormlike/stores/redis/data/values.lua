-- The last part: named values, and the entry point.
--
--   values       a hash: name -> version and JSON, joined by a tab
--   value_names  a sorted set, for look-up by prefix

local values, value_names = prefix .. "values", prefix .. "value_names"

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

function ops.clear_values()
  call("UNLINK", values, value_names)
end

function ops.now()
  return now
end

-- A server that came back empty must not pass for a finished crawl.
if call("HEXISTS", KEYS[2], prefix) == 0 then return false end
local result = ops[ARGV[1]](unpack(cjson.decode(ARGV[2])))
settle()
return cjson.encode({result or false})

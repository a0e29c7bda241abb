-- CHDK's Lua environment, as far as scripts sent over PTP use it. `host` is the simulated camera.
local host, source = ...
local yield = coroutine.yield
local INSTRUCTION_BUDGET = 20000000 -- Per tick. A script that never yields would hang a real camera.

local function only(library, names)
    local kept = {}
    for name in names:gmatch("%S+") do kept[name] = library[name] end
    return kept
end

local env = only(_G, [[assert collectgarbage error getmetatable ipairs next pairs pcall rawequal rawget rawset select
    setmetatable tonumber tostring type unpack string table]])
env._G = env
env.math = only(math, "abs max min pow random randomseed")
env.os = only(os, "date difftime time")

for name in host.names:gmatch("%S+") do
    local library, short = name:match("^(os)_(.*)")
    local call = host[name]
    if library then
        env.os[short] = function(...)
            if host.card_is_locked() then
                local until_ms = host.get_tick_count() + 3000
                repeat yield() until host.get_tick_count() >= until_ms
                return nil, "card busy", 16
            end
            return call(...)
        end
    else
        env[name] = function(...) return call(...) end
    end
end

function env.sleep(ms)
    local until_ms = host.get_tick_count() + ms
    repeat yield() until host.get_tick_count() >= until_ms
end

local function key_call(change)
    return function(key)
        yield()
        change(key)
        env.sleep(30)
    end
end
env.press, env.release = key_call(host.press_key), key_call(host.release_key)

function env.click(key)
    env.press(key)
    env.release(key)
end

function env.read_usb_msg(timeout_ms)
    if not timeout_ms or timeout_ms == 0 then return host.take_message() end
    local until_ms = host.get_tick_count() + timeout_ms
    repeat
        yield()
        local message = host.take_message()
        if message then
            host.leak(message) -- Only the call without a timeout frees it.
            return message
        end
    until timeout_ms > 0 and host.get_tick_count() >= until_ms
end

function env.usb_msg_table_to_string(values)
    local lines = {}
    for key, value in pairs(values) do
        if type(value) == "table" then value = table.concat(value, "\t") end
        lines[#lines + 1] = tostring(key) .. "\t" .. tostring(value) .. "\n"
    end
    return table.concat(lines)
end

local function post(kind, value)
    if type(value) == "table" then return host.post(kind, env.usb_msg_table_to_string(value), true) end
    return host.post(kind, value, false)
end

function env.write_usb_msg(value, timeout_ms)
    local until_ms = host.get_tick_count() + (timeout_ms or 0)
    repeat
        if (timeout_ms or 0) > 0 then yield() end
        if post(3, value) then return true end
    until host.get_tick_count() >= until_ms
    host.leak(value) -- A message that was never queued is never freed.
    return false
end

local chunk, problem = loadstring(source, "=script")
if not chunk then return nil, problem end
local script = coroutine.create(setfenv(chunk, env))

local function finish(ok, ...)
    if not ok then
        host.post_error(tostring((...)))
    elseif coroutine.status(script) == "dead" then
        for index = 1, select("#", ...) do post(2, (select(index, ...))) end
    else
        return true
    end
    return false
end

-- Runs one tick; false once the script has ended.
return function()
    debug.sethook(script, function() error("the script never yields") end, "", INSTRUCTION_BUDGET)
    return finish(coroutine.resume(script))
end, nil

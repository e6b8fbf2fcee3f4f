-- Works in the editor as a user would, and prints what it shows.

local function wait(what, is_done)
  assert(vim.wait(30000, is_done, 10), "gave up waiting for " .. what)
end

local function show_diagnostics(severity)
  wait("diagnostics", function()
    return #vim.diagnostic.get(0, { severity = severity }) > 0
  end)
  for _, it in ipairs(vim.diagnostic.get(0)) do
    io.write(("%s:%d:%d: %s\n"):format(vim.fn.expand("%:t"), it.lnum + 1, it.col + 1, it.message))
  end
end

local function work()
  vim.cmd("edit net.py")
  show_diagnostics(vim.diagnostic.severity.HINT)

  vim.cmd("edit model.mlir")
  show_diagnostics(vim.diagnostic.severity.HINT)
  vim.cmd("call search('%zero')")
  vim.lsp.buf.rename("nil")
  wait("the new name", function()
    return vim.fn.getline(6):find("%nil", 1, true) ~= nil
  end)
  io.write(vim.fn.getline(6) .. "\n")

  vim.cmd("normal! 6G0f,ix")
  show_diagnostics(vim.diagnostic.severity.ERROR)
end

local is_ok, fault = pcall(work)
if not is_ok then
  io.stderr:write(fault)
end
vim.cmd(is_ok and "quitall!" or "cquit!")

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

local function edit_a_model()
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

local function edit_a_watched_script()
  vim.cmd("edit net.py")
  local watch = vim.fn.jobstart({ "reknit", "watch", "convert.py" })
  show_diagnostics(vim.diagnostic.severity.HINT)
  local answers = vim.lsp.buf_request_sync(0, "textDocument/hover", {
    textDocument = vim.lsp.util.make_text_document_params(),
    position = { line = 2, character = 0 },
  }, 30000)
  io.write(select(2, next(answers)).result.contents.value:match("[^\n]*") .. "\n")

  vim.fn.setline(3, "TEXT = TEXT.replace('return %1', '%2 = stablehlo.add %0, %1 : !t return %2')")
  vim.cmd("silent write")
  show_diagnostics(vim.diagnostic.severity.INFO)

  vim.fn.setline(3, "TEXT = missing")
  vim.cmd("silent write")
  show_diagnostics(vim.diagnostic.severity.ERROR)

  vim.fn.jobstop(watch)
  wait("the end of the diagnostics", function()
    return #vim.diagnostic.get(0) == 0
  end)
end

local function run(work)
  local is_ok, fault = pcall(work)
  if not is_ok then
    io.stderr:write(fault)
  end
  vim.cmd(is_ok and "quitall!" or "cquit!")
end

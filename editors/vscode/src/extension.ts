// Starts `reknit lsp`. All else is done by the server, so that every editor has it.

import * as vscode from "vscode";
import {
  CodeActionRequest,
  type Command,
  DidChangeConfigurationNotification,
  HoverRequest,
  LanguageClient,
} from "vscode-languageclient/node";

let client: LanguageClient | undefined;
let lastPipeline = "-canonicalize -cse";

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  context.subscriptions.push(
    vscode.commands.registerCommand("reknit.restart", restart),
    vscode.commands.registerCommand("reknit.watch", watch),
    vscode.commands.registerCommand("reknit.pickStage", pickStage),
    vscode.commands.registerCommand("reknit.pickPipeline", pickPipeline),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (change.affectsConfiguration("reknit.path")) {
        await restart();
      } else if (change.affectsConfiguration("reknit") && client?.isRunning()) {
        await client.sendNotification(DidChangeConfigurationNotification.type, {
          settings: { reknit: settings() },
        });
      }
    }),
  );
  await restart();
}

export async function deactivate(): Promise<void> {
  if (client?.isRunning()) {
    await client.stop();
  }
}

function settings(): vscode.WorkspaceConfiguration {
  return vscode.workspace.getConfiguration("reknit");
}

async function restart(): Promise<void> {
  await deactivate();
  const command = settings().get("path", "reknit");
  client = new LanguageClient(
    "reknit",
    { command, args: ["lsp"] },
    { documentSelector: [{ language: "mlir" }], initializationOptions: settings },
  );
  try {
    await client.start();
    servePython(client);
  } catch {
    void vscode.window.showErrorMessage(
      "Cannot start reknit. Put it on the PATH, or name it in the setting reknit.path.",
    );
  }
}

/** Python has a server of its own, which should keep its colours, symbols and renaming. */
function servePython(client: LanguageClient): void {
  const registration = {
    id: "python",
    registerOptions: { documentSelector: [{ language: "python", scheme: "file" }] },
  };
  client.getFeature(HoverRequest.method).register(registration);
  client.getFeature(CodeActionRequest.method).register(registration);
}

/** Runs `reknit watch` on the open script, in a terminal of its own. The server shows what it finds. */
async function watch(): Promise<void> {
  const document = vscode.window.activeTextEditor?.document;
  if (document?.uri.scheme !== "file" || (document.isDirty && !(await document.save()))) {
    return;
  }
  const python = await pythonFor(document.uri);
  const args = ["watch", document.uri.fsPath, ...(python ? ["--python", python] : [])];
  const folder = vscode.workspace.getWorkspaceFolder(document.uri);
  const task = new vscode.Task(
    { type: "process" },
    folder ?? vscode.TaskScope.Workspace,
    `watch ${vscode.workspace.asRelativePath(document.uri)}`,
    "reknit",
    new vscode.ProcessExecution(settings().get("path", "reknit"), args),
  );
  task.isBackground = true;
  await vscode.tasks.executeTask(task);
}

interface PythonExtension {
  environments: { getActiveEnvironmentPath(file: vscode.Uri): { path: string } };
}

/** The interpreter that the user has chosen in the extension for Python, if they have that. */
async function pythonFor(file: vscode.Uri): Promise<string | undefined> {
  const extension = vscode.extensions.getExtension<PythonExtension>("ms-python.python");
  return (await extension?.activate())?.environments.getActiveEnvironmentPath(file).path;
}

async function pickStage(): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  if (!editor || !client) {
    return;
  }
  const { document, selection } = editor;
  const at = client.code2ProtocolConverter.asTextDocumentPositionParams(document, selection.active);
  const stages = await client.sendRequest<Command[] | null>("reknit/stages", at);
  if (!stages?.length) {
    void vscode.window.showInformationMessage("No pass changes a function at the cursor.");
    return;
  }
  const picked = await vscode.window.showQuickPick(stages.map((it) => ({ label: it.title, it })));
  if (picked) {
    const parameters: unknown[] = picked.it.arguments ?? [];
    await vscode.commands.executeCommand(picked.it.command, ...parameters);
  }
}

async function pickPipeline(): Promise<void> {
  const document = vscode.window.activeTextEditor?.document;
  if (!document || !client) {
    return;
  }
  const uri = client.code2ProtocolConverter.asUri(document.uri);
  const passes = await vscode.window.showInputBox({
    prompt: "The arguments of reknit opt. Leave them out to go back to the file's own passes.",
    value: lastPipeline,
  });
  if (passes !== undefined) {
    lastPipeline = passes || lastPipeline;
    await vscode.commands.executeCommand("reknit.showPipeline", uri, passes);
  }
}

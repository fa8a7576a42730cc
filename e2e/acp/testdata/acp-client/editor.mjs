// An editor on the official SDK, which checks each message against the protocol's schema.
// Usage: node editor.mjs AMBIT FOLDER. It prints what it sees, one JSON value a line.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

const [ambit, cwd] = process.argv.slice(2);
const { agent, client } = acp.methods;
const say = (what, value) => console.log(JSON.stringify({ [what]: value }));

async function connect(answers, work) {
  const child = spawn(ambit, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
  const editor = { onUpdate() {} };
  const result = await acp
    .client({ name: "editor" })
    .onNotification(client.session.update, ({ params }) => {
      say("update", params.update);
      editor.onUpdate(params.update);
    })
    .onRequest(client.session.requestPermission, ({ params }) => {
      say("permission", params);
      const wanted = answers.shift();
      const option = params.options.find((o) => o.kind === wanted || o.name === wanted);
      return { outcome: { outcome: "selected", optionId: option?.optionId ?? wanted } };
    })
    .connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), async (ctx) => {
      say("initialized", await ctx.request(agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} }));
      return work(ctx, editor);
    });
  child.stdin.end();
  say("exit", child.exitCode ?? (await once(child, "exit"))[0]);
  return result;
}

const prompt = async (ctx, sessionId, text, ...more) =>
  say("stop", (await ctx.request(agent.session.prompt, { sessionId, prompt: [{ type: "text", text }, ...more] })).stopReason);

const sessionId = await connect(["allow_always", "reject_once", "no such option", "Approve"], async (ctx, editor) => {
  const { sessionId, modes } = await ctx.request(agent.session.new, { cwd, mcpServers: [] });
  say("modes", modes);
  await ctx.request(agent.session.load, { sessionId, cwd, mcpServers: [] }); // nothing of it is stored yet
  await prompt(ctx, sessionId, "fix it", { type: "resource_link", name: "notes", uri: `file://${cwd}/notes.txt` },
    { type: "text", text: " like " }, { type: "resource", resource: { uri: "file:///a%20b.conf#L3:9", text: "a selection" } });
  await ctx.request(agent.session.setMode, { sessionId, modeId: "plan" });
  await prompt(ctx, sessionId, "plan it");
  editor.onUpdate = (update) => {
    if (update.status === "in_progress") ctx.notify(agent.session.cancel, { sessionId });
  };
  await prompt(ctx, sessionId, "take your time");
  return sessionId;
});

await connect([], async (ctx) => {
  say("listed", (await ctx.request(agent.session.list, { cwd })).sessions.map((s) => s.title));
  await ctx.request(agent.session.load, { sessionId, cwd, mcpServers: [] });
  // Some editors add the open file to every prompt.
  const open = { type: "resource_link", name: "notes", uri: `file://${cwd}/notes.txt` };
  await prompt(ctx, sessionId, "/undo", open);
  await prompt(ctx, sessionId, "", open, { type: "text", text: "/unit web; echo $(id)" });
  const png = Buffer.from("\x89PNG\r\n\x1a\npixels", "latin1").toString("base64");
  await prompt(ctx, sessionId, "", { type: "image", mimeType: "image/png", data: png });
  for (const data of ["not base64!", btoa("%PDF-1.7")]) {
    await prompt(ctx, sessionId, "look", { type: "resource", resource: { uri: "file:///a.pdf", blob: data } }).catch((e) => say("refused", e.message));
  }
  await ctx.request(agent.session.load, { sessionId: "ses_none", cwd, mcpServers: [] }).catch((e) => say("refused", e.message));
});

// Plays Discord and one person. It prints the bot's settings as a line of JSON, then presses the buttons
// that its arguments name, one for each ask, and prints the thread once the reply is in it, and a line "done".
// It serves until its input ends.
import { DigitalDiscord } from "discord-digital-twin";

const channel = "200000000000000001";
const user = "300000000000000001";
const timeout = 20000;

const discord = new DigitalDiscord({
  channels: [{ id: channel, name: "ops", type: 0 }],
  users: [{ id: user, username: "ann" }],
});
await discord.start();
console.log(JSON.stringify({ api: `${discord.restUrl}/v10`, token: discord.botToken, channel, user }));

// The bot registers its commands once it is connected.
for (const deadline = Date.now() + timeout; (await discord.prisma.applicationCommand.count()) === 0; ) {
  if (Date.now() > deadline) throw new Error("the bot registered no commands");
  await new Promise((resolve) => setTimeout(resolve, 20));
}

await discord.channel(channel).user(user).sendMessage({ content: "make the files" });
const thread = discord.thread((await discord.channel(channel).waitForThread({ timeout })).id);
try {
  const answered = new Set();
  for (const label of process.argv.slice(1)) {
    const button = (m) => (m.components ?? []).flatMap((row) => row.components).find((c) => c.label === label);
    const ask = await thread.waitForMessage({ timeout, predicate: (m) => !answered.has(m.id) && button(m) });
    answered.add(ask.id);
    const click = await thread.user(user).clickButton({ messageId: ask.id, customId: button(ask).custom_id });
    await thread.waitForInteractionAck({ interactionId: click.id, timeout: 3000 });
    await thread.waitForMessage({ timeout, predicate: (m) => m.id === ask.id && !button(m) });
  }
  await thread.waitForMessage({ timeout, predicate: (m) => m.content.includes("Finished.") });
  await thread.user(user).sendMessage({ content: "thanks" });
  await thread.waitForMessage({ timeout, predicate: (m) => m.content.includes("Any time.") });
} finally {
  console.log(await thread.text());
}
console.log("done");
process.stdin.on("end", () => process.exit(0)).resume();

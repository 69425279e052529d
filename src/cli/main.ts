import { createRequire } from 'node:module';
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import { asSourceError, type ErrorCode } from '../runtime/errors.js';
import { check } from './check.js';
import { CONFIG_VARIABLE } from './config.js';
import { OPTIONS, PROFILE, START_FROM, withFeedFlags } from './feed-options.js';
import * as feeds from './feeds.js';
import { importList } from './import.js';
import { preflight } from './preflight.js';
import { run } from './run.js';
import { withSelectionFlags } from './selection.js';
import { EXIT, type ExitCode, type Io, Session, usageError } from './session.js';
import { status } from './status.js';
import { explain, resend } from './story.js';

export type { Io } from './session.js';

const EPILOGUE = `
The config is --config, else $${CONFIG_VARIABLE}, else
kafka-rss-source.config.yaml, .json or .js in the current folder.

Exit codes:
  0    done
  1    a feed, an entry or a check failed
  2    wrong arguments, config or file
  3    Kafka, the sink or the store failed
  130  interrupted`;

const FEED = "the feed's id or URL";
const ANY_FEED = `${FEED}; all feeds if none is named or selected`;
const USAGE_ERRORS: readonly ErrorCode[] = ['config', 'parse'];

const wholeNumber = (most: number) => (text: string) => {
  if (/^\d+$/.test(text) && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`Give a whole number up to ${most}.`);
};

/** `finish` gets the exit code of the command that ran. */
function programOf(session: Session, finish: (code: ExitCode) => void): Command {
  const { terminal, io } = session;
  const { version } = createRequire(import.meta.url)('../../package.json');
  const action =
    <Args extends unknown[]>(command: (session: Session, ...args: Args) => Promise<ExitCode>) =>
    async (...args: Args) =>
      finish(await command(session, ...args));
  const widthOf = ({ columns }: Io['stdout']) => columns || 80;

  const program = new Command('kafka-rss-source')
    .description('Turns RSS, Atom and JSON feeds into Kafka records.')
    .version(version)
    .option('-c, --config <file>', "the source's config, in YAML, JSON or JavaScript")
    .option('--name <name>', "the source's name, in place of the config's")
    .option('--brokers <list>', "host:port,... in place of the config's")
    .option('--json', 'print results and logs as JSON')
    .option('-v, --verbose', 'log each request and reply, secrets removed')
    .addHelpText('after', EPILOGUE)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => terminal.document(text),
      writeErr: (text) => terminal.note(...text.trimEnd().split('\n')),
      outputError() {},
      getOutHelpWidth: () => widthOf(io.stdout),
      getErrHelpWidth: () => widthOf(io.stderr),
    })
    .exitOverride()
    .on('option:json', () => (terminal.json = true))
    .hook('preAction', (command) => {
      session.options = command.opts();
    });

  program
    .command('check')
    .summary('show what a feed would send, and what is odd about it')
    .description(
      'Fetches a feed, or finds it on a site, and shows what it would send and what is odd about it. Needs no Kafka, and reads a config only with --config.',
    )
    .argument('<url>', "a feed's URL or a site's; with --config, also the id of one of its feeds")
    .option('--limit <number>', 'how many records to show; --json has them all', wholeNumber(1_000_000), 5)
    .option(...PROFILE)
    .option(...OPTIONS)
    .action(action(check));
  program
    .command('run')
    .description('run a source until SIGTERM, with /live, /health and /metrics')
    .option('--once', 'poll each feed once and exit, as for cron; serves nothing')
    .addOption(
      new Option('--fail-on <feeds>', 'which feeds must fail for --once to exit with 1')
        .choices(['any', 'all', 'none'])
        .default('any'),
    )
    .option('--host <address>', 'where to serve', '127.0.0.1')
    .option('--port <number>', '0 takes any free one', wholeNumber(65_535), 9464)
    .option('--push-port <number>', "where to serve the callbacks of the config's push", wholeNumber(65_535))
    .option('--per-feed-metrics', 'add the metrics that have a feed label')
    .action(action(run));

  const list = program.command('feeds').description('show and change the feed list of all processes');
  const collect = (name: string, names: string[] = []) => [...names, name];
  const selecting = (name: string) => withSelectionFlags(list.command(name));
  selecting('list').description('show the feeds and their options').action(action(feeds.list));
  withFeedFlags(list.command('add').description('add a feed').argument('<url>', "the feed's URL"))
    .option('--id <id>', 'the feed id, so that its URL can change')
    .action(action(feeds.add));
  withFeedFlags(list.command('update').description('change some options of a feed').argument('<feed>', FEED))
    .option('--url <url>', 'a new URL, for a feed that has an id')
    .option('--id <id>', 'its present URL, to keep its state under a new --url')
    .option('--unset <option>', 'take away an option, or labels.<name>; may be repeated', collect)
    .action(action(feeds.update));
  selecting('remove')
    .description('remove a feed, or the selected ones')
    .argument('[feed]', FEED)
    .option('--forget', 'delete its state too')
    .action(action(feeds.remove));
  selecting('pause').description('stop polling').argument('[feed]', ANY_FEED).action(action(feeds.pause));
  selecting('resume').description('poll again').argument('[feed]', ANY_FEED).action(action(feeds.resume));
  selecting('reset')
    .description("forget a feed's state, so that its items are sent again")
    .argument('[feed]', FEED)
    .option(...START_FROM)
    .action(action(feeds.reset));
  list
    .command('resend')
    .description('offer some items to the transforms again')
    .argument('<feed>', FEED)
    .argument('[items...]', 'their ids or links')
    .option('--outcome <outcome>', 'all that were "filtered", or "skipped"')
    .action(action(resend));
  selecting('poll')
    .description('have the running processes poll now')
    .argument('[feed]', ANY_FEED)
    .action(action(feeds.poll));
  withFeedFlags(list.command('import').description('add the feeds of a file'))
    .argument('<file>', 'OPML, or the JSON of "feeds export --json"; - is standard input')
    .option('--replace', 'also remove every feed that is not in the file')
    .option('--dry-run', 'show what the file holds; needs no Kafka')
    .option('--encoding <name>', 'the character set of OPML that does not name its own')
    .action(action(importList));
  selecting('export')
    .description('print the list as OPML, or with all options as --json')
    .action(action(feeds.exportList));

  withSelectionFlags(program.command('status'))
    .description('show a summary, the processes and the feeds in trouble')
    .option('--all', 'show every feed')
    .argument('[feed]', `${FEED}, to show that one in full`)
    .action(action(status));
  program
    .command('explain')
    .description('tell what became of an item')
    .argument('<feed>', FEED)
    .argument('<item>', "the item's id or link")
    .action(action(explain));
  program.command('preflight').description('compare the config with the cluster').action(action(preflight));
  return program;
}

/** Commander's words for a wrong call, less the values that it quotes, which may be secrets. */
function wrongCall({ message }: CommanderError) {
  const words = message
    .replace(/^error: /, '')
    .replace(/(unknown option '[^=']*)=.*'/s, "$1'")
    .replace(/ argument '.*' is invalid/s, ' is invalid');
  return usageError(`${words.charAt(0).toUpperCase()}${words.slice(1)}\nSee --help`);
}

/** Runs one command, and resolves with its exit code. `argv` holds the arguments alone. */
export async function main(argv: readonly string[], io: Io, session = new Session(io)): Promise<ExitCode> {
  const { terminal } = session;
  let exitCode: ExitCode = EXIT.ok;
  try {
    await programOf(session, (code) => (exitCode = code)).parseAsync(argv, { from: 'user' });
    return exitCode;
  } catch (thrown) {
    if (thrown instanceof CommanderError && thrown.exitCode === 0) return EXIT.ok;
    if (thrown instanceof CommanderError && thrown.code === 'commander.help') return EXIT.usage;
    const interrupted = thrown === io.signal.reason && io.signal.aborted;
    const error = thrown instanceof CommanderError ? wrongCall(thrown) : asSourceError(thrown, 'stopped');
    const message = interrupted ? 'Interrupted. A change that was under way may have been made' : error.message;
    terminal.failure(message, error);
    if (interrupted) return EXIT.interrupted;
    return USAGE_ERRORS.includes(error.code) ? EXIT.usage : EXIT.unavailable;
  }
}

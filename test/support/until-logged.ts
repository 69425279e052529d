/** Resolves once a child has printed the text, and rejects with its output if it ends first. */
export function untilLogged(child, text) {
  return new Promise<void>((resolve, reject) => {
    let output = '';
    const onData = (chunk) => {
      output = (output + chunk).slice(-100_000);
      if (output.includes(text)) resolve();
    };
    child.stdout.on('data', onData);
    child.stderr.on('data', onData);
    child.once('error', reject);
    child.once('close', () => reject(new Error(`${child.spawnfile} ended before it printed "${text}":\n${output}`)));
  });
}

// Sends wei to an address and follows it to its end. Running it again with the same request id pays nobody.
//
//   npm start -- dev invoice-1 0x000000000000000000000000000000000000dEaD 1000

import { Baton } from "./baton.js";

async function main(args: string[]): Promise<number> {
  if (args.length !== 4) {
    console.error("usage: npm start -- RELAYER REQUEST_ID ADDRESS WEI");
    return 1;
  }
  // The amount stays a string, since a number loses digits above 2^53.
  const [relayerId, requestId, to, value] = args;
  const baton = new Baton(process.env.BATON_SERVER ?? "127.0.0.1:50051", process.env.BATON_API_KEY);
  try {
    let tx = await baton.send({ relayerId, requestId, evm: { to, value } });
    for await (tx of baton.watch(tx.id)) {
      console.log(printable([tx.id, tx.status.replace("TRANSACTION_STATUS_", ""), tx.hash, tx.message].join(" ").trim()));
    }
    return tx.status === "TRANSACTION_STATUS_CONFIRMED" ? 0 : 1;
  } catch (error) {
    console.error(printable(String(error)));
    return 1;
  } finally {
    baton.close();
  }
}

/** A contract chooses its revert reason, so a terminal must not obey it. */
function printable(text: string): string {
  return text.replace(/\p{C}/gu, "\uFFFD");
}

process.exitCode = await main(process.argv.slice(2));

type Log = (fields: Record<string, unknown>, message: string) => void;

/** The part of pino's interface that the engine uses. Never pass it a Secret's contents. */
export interface Logger {
  debug: Log;
  info: Log;
  warn: Log;
  error: Log;
}

const nothing = () => {};

export const silentLogger: Logger = { debug: nothing, info: nothing, warn: nothing, error: nothing };

export function withFields(logger: Logger, common: Record<string, unknown>): Logger {
  const at =
    (level: keyof Logger): Log =>
    (fields, message) =>
      logger[level]({ ...common, ...fields }, message);
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

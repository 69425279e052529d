export { type ConnectConfigOptions, type ConnectSourceConfig, fromConnectConfig } from './config.js';
export { type ImportedFeed, type ImportOptions, type ImportResult, importConnectOffsets } from './import.js';

export { checkRecordSink, type RecordSinkHarness } from './conformance-sink.js';
export { checkOffsetStore, type OffsetStoreHarness } from './conformance-store.js';

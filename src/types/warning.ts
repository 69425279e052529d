/** Something that deserves a look although delivery goes on. */
export interface Warning {
  /**
   * `encoding` and `date`: a delivered item is ambiguous. `moved`: the feed redirects permanently. `gone`: it answered
   * 410 and is retired. `feed-lists`: processes of this name disagree on the feeds. `offsets`: the offsets topic is at
   * risk. `restless`: an item is edited so often that its edits are held back. `validators`: the server answered 304
   * although the feed had news. `behind`: polls begin late. `no-feeds`: the group gives this process nothing to poll.
   * `hub`: a feed's WebSub hub has begun to fail.
   * `host-paused`: a pause that a host has asked for holds back a feed for over 15 minutes.
   */
  code:
    | 'encoding'
    | 'date'
    | 'moved'
    | 'gone'
    | 'feed-lists'
    | 'offsets'
    | 'restless'
    | 'validators'
    | 'behind'
    | 'host-paused'
    | 'hub'
    | 'no-feeds';
  /** The feed's URL; `''` for a warning about the whole source. */
  url: string;
  /** For `behind`: the host whose feeds are late, or the limit that holds up all hosts. For `host-paused`: the host. */
  subject?: string;
  message: string;
}

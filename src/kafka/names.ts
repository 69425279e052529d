export const offsetsTopicOf = (name: string) => `${name}.offsets`;

/** The group of a source's tasks. Every transactional id of the source begins with it too. */
export const groupOf = (name: string) => `${name}.tasks`;

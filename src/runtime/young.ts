/**
 * A copy of an object literal, for plain data that a poll holds for each item. If the first objects of a literal are
 * alive at a collection, as those of the first polls are, V8 puts all later ones straight into the old generation. There
 * they keep their items' text alive long after the commit. A literal that is only copied dies at once, so that is avoided.
 */
export const young = <T extends object>(literal: T): T => Object.assign({}, literal);

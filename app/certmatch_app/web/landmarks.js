// Which of a side's points is which landmark: by name, since files list them in any order.

const namesOf = ({ points, labels }) => points.map((_, index) => labels?.[index]?.toLowerCase() ?? null);

/**
 * For each of `wanted`'s points, its index on `side`, or -1. Where neither knows the other's name for an index, as
 * after renaming, the index decides.
 */
export function slotsOn(side, wanted) {
  const [own, names] = [side, wanted].map(namesOf),
    [ownSet, nameSet] = [own, names].map((all) => new Set(all.filter(Boolean)));
  return names.map((name, index) => {
    if (ownSet.has(name)) {
      const exact = side.labels[index] === wanted.labels[index] ? index : side.labels.indexOf(wanted.labels[index]);
      return exact < 0 ? own.indexOf(name) : exact;
    }
    return index < own.length && !nameSet.has(own[index]) ? index : -1;
  });
}

/** The indices on `side` that none of those `slots` takes. */
export function otherSlots(side, slots) {
  const taken = new Set(slots);
  return [...side.points.keys()].filter((index) => !taken.has(index));
}

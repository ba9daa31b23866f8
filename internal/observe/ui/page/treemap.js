// layOut gives each item a part of a box, in proportion to its size. Halving the list along
// the box's longer side keeps the parts near to square, and in their order.
export function layOut(items, box) {
  if (items.length <= 1) return items.map((item) => ({ item, ...box }));
  const total = items.reduce((sum, item) => sum + item.size, 0);
  let [split, first] = [1, items[0].size];
  while (split < items.length - 1 && first + items[split].size / 2 < total / 2) first += items[split++].size;
  const [start, length] = box.width >= box.height ? ["x", "width"] : ["y", "height"];
  const cut = (box[length] * first) / total;
  return [
    ...layOut(items.slice(0, split), { ...box, [length]: cut }),
    ...layOut(items.slice(split), { ...box, [start]: box[start] + cut, [length]: box[length] - cut }),
  ];
}

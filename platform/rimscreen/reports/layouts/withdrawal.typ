// What an archive gets in place of a report that no longer stands, from `deliveries/papers.py`.

#import "paper.typ": *
#show: paper.with(data.title)
#set page(footer: footer(""))

#block(below: 9pt, bold(18pt, data.title))
#block(below: 9pt, grid(
  columns: (auto, 1fr),
  inset: (y: 2pt, right: 12pt),
  ..for (name, value) in data.facts { (text(quiet, name), bold(value)) },
))
#notice("bad", text(11pt, data.words))

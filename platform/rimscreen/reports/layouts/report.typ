// The programme's, the graders' or the model's report, from `report_pdf.py`.

#import "paper.typ": *
#show: paper.with(data.title)
#set page(footer: footer(data.foot))
#show heading: it => block(above: 14pt, sticky: true, bold(12.5pt, it.body))

#let caption(title) = block(below: 3pt, sticky: true, bold(8.5pt, title))

#let key-figure(one) = stack(
  text(7pt, quiet, one.label),
  bold(if one.words { 9.5pt } else { 15pt }, one.value),
  text(7pt, quiet, one.interval),
  if one.too_few { bold(7pt, tones.warn.ink)[Too few to tell] },
)

#let chart(one) = {
  caption(one.title)
  picture(one.drawing, calc.min(248pt, 630pt * one.drawing.width / one.drawing.height))
}

#let cell(style, words, (value, interval)) = {
  let colour = if style == "part" { quiet } else if style == "alert" and words { bad } else { ink }
  if style == "part" and words { h(10pt) }
  text(colour, weight: if style == "total" { "bold" } else { "regular" }, value)
  if interval != "" { linebreak() + text(6.6pt, quiet, interval) }
}

#let numbers(one) = block(below: 9pt, breakable: one.rows.len() > 12, {
  set text(7.8pt)
  caption(one.title)
  layout(room => {
    // A heading may wrap, and so may a long name. What is left over is shared out.
    let needs = one.columns.enumerate().map(((x, column)) => {
      let parts = column.label.split() + one.rows.map(row => row.cells.at(x)).flatten()
      calc.min(measure(bold(parts.dedup().join("\n"))).width, 130pt) + 11pt
    })
    let spare = calc.max(room.width - needs.sum(), 0pt) / needs.len()
    table(
      columns: needs.map(need => (need + spare).pt() * 1fr),
      inset: (x: 5pt, y: 3pt),
      stroke: (_, _) => (bottom: 0.5pt + rule),
      align: (x, y) => if one.columns.at(x).words { left } else { right } + if y == 0 { bottom } else { top },
      fill: (_, y) => if y == 0 { sunken } else if one.rows.at(y - 1).style == "alert" { tones.bad.wash },
      table.header(..one.columns.map(column => text(7.2pt, quiet, column.label))),
      ..for row in one.rows {
        for (column, parts) in one.columns.zip(row.cells) {
          (table.cell(breakable: false, cell(row.style, column.words, parts)),)
        }
      },
    )
  })
})

#block(bold(accent)[Rimscreen])
#block(bold(20pt, data.title))
#block(below: 12pt, text(quiet, data.scope))
#if data.sections == () {
  notice("neutral")[There is nothing to report for this choice.]
} else {
  grid(columns: (1fr,) * data.figures.len(), stroke: 0.6pt + rule, inset: 7pt, ..data.figures.map(key-figure))
  block(above: 5pt, below: 10pt, text(7pt, quiet, data.key))
}
#for one in data.findings { notice(one.tone, text(8.5pt, tones.at(one.tone).ink, one.text)) }

#for section in data.sections {
  heading(section.title)
  block(below: 8pt, sticky: true, text(8.5pt, quiet, section.text))
  for pair in section.charts.chunks(2) {
    block(below: 9pt, breakable: false, grid(columns: (1fr, 1fr), gutter: 18pt, ..pair.map(chart)))
  }
  section.tables.map(numbers).join()
  for note in section.notes { block(text(7.5pt, quiet, note)) }
}

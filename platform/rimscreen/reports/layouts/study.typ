// One study on one page, from `study_pdf.py`.

#import "paper.typ": *
#show: paper.with(data.title)
#set page(footer: footer(data.foot))

#let facts(pairs) = grid(
  columns: (auto,) * pairs.len(),
  column-gutter: 1fr,
  inset: (y: 5pt, right: 12pt),
  ..pairs.map(((name, value)) => stack(text(7pt, quiet, name), bold(9.5pt, value))),
)

// An eye's heading, picture and measurements, each of which lines up with the other eye's.
#let eye-heading(eye) = grid(
  columns: (auto, 1fr),
  align: (left + horizon, right + horizon),
  bold(11.5pt, eye.title), bold(10.5pt, tones.at(eye.tone).ink, eye.verdict),
)

#let full-width(drawing) = layout(room => picture(drawing, room.width))

#let eye-picture(eye) = if type(eye.picture) == str { text(quiet, eye.picture) } else { full-width(eye.picture) }

#let eye-measurements(eye) = {
  if eye.profile != none {
    block(above: 3pt, bold(8pt)[Rim profile])
    block(below: 5pt, full-width(eye.profile))
  }
  set text(8.5pt)
  grid(
    columns: (36%, 64%),
    inset: (y: 2pt),
    stroke: (_, _) => (top: 0.5pt + rule),
    ..for (name, value) in eye.facts { (text(quiet, name), value) },
    ..if eye.found != "" { (text(quiet)[Graders found], bold(eye.found)) },
  )
}

#let report = {
  block(below: 7pt, letterhead(data.letterhead, 11mm))
  block(below: 7pt, grid(
    columns: (1fr, auto),
    align: horizon,
    bold(18pt)[Glaucoma screening report],
    if data.final { bold(12pt, accent)[Final] } else { bold(12pt, bad)[PROVISIONAL] },
  ))
  block(width: 100%, below: 9pt, stroke: (y: 0.6pt + rule), facts(data.facts.pairs()))
  notice(data.outcome.tone, {
    block(bold(13pt, tones.at(data.outcome.tone).ink, data.outcome.headline))
    text(8.5pt, data.outcome.details)
    block(above: 3pt)[#bold[Next step.] #data.outcome.next]
  })
  if data.clinical.len() > 0 {
    let entries = data.clinical.map(((name, value)) => [#box(text(quiet, name))~#bold(value)])
    block(above: 8pt, text(9pt, entries.join(h(1.4em))))
  }
  block(above: 10pt, below: 7pt, grid(
    columns: (1fr, 1fr),
    column-gutter: 18pt,
    row-gutter: 3pt,
    ..for part in (eye-heading, eye-picture, eye-measurements) { data.eyes.map(part) },
  ))
  for note in data.notes { block(below: 2pt, note) }
  block(above: 5pt, text(7pt, quiet)[
    Outlines: the disc is solid, the cup dashed, and a red arc marks a thin rim. T, S, N and I are temporal,
    superior, nasal and inferior. The rim profile is the rim's width in each direction, as a share of the way
    from the cup's centre to the disc's edge; its green band holds 90% of healthy eyes. This is a screening result,
    and not a diagnosis.
  ])
}

// Made smaller if it would not fit.
#layout(room => {
  let whole = block(width: room.width, breakable: false, report)
  scale(calc.min(room.height / measure(whole).height, 1) * 100%, origin: top + center, reflow: true, whole)
})

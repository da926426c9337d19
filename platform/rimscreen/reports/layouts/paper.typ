// What every layout is made with. `printing.py` gives the inputs.

#let input(name) = json(bytes(sys.inputs.at(name)))
#let data = input("data")
#let (ink, quiet, rule, sunken, accent, bad) = {
  input("colours").pairs().map(((name, colour)) => (name, rgb(colour))).to-dict()
}
#let tones = (
  good: (ink: rgb("#17663f"), wash: rgb("#e3f4ea")),
  warn: (ink: rgb("#80500a"), wash: rgb("#fdf1d8")),
  bad: (ink: bad, wash: rgb("#fde9e7")),
  neutral: (ink: quiet, wash: sunken),
)
#let bold = text.with(weight: "bold")

// A4, in every script. The title goes in the file's properties, so it must name no patient.
#let paper(title, body) = {
  set document(title: title, author: "Rimscreen")
  set page("a4", margin: (rest: 40pt, bottom: 54pt), footer-descent: 8pt)
  set text(9pt, ink, font: input("families"), region: "gb", top-edge: 1.05em, bottom-edge: -0.31em)
  set par(leading: 0pt, spacing: 0pt)
  set block(spacing: 0pt)
  // A long id may break anywhere, rather than run over its neighbour.
  show regex("[\p{Latin}\p{Greek}\p{Cyrillic}[:graph:]--\-]{28,}"): it => it.text.clusters().join(box())
  // The fonts lack the rarest Chinese characters. Some names have one, and its number tells which.
  show regex("[\u{20000}-\u{3ffff}]"): it => "[U+" + upper(str(it.text.to-unicode(), base: 16)) + "]"
  body
}

#let footer(words) = block(width: 100%, stroke: (top: 0.6pt + rule), inset: (top: 4pt), text(7pt, quiet)[
  #words \
  Rimscreen supports graders. It does not diagnose, and it is not a certified medical device.
  #h(1fr) Page #context counter(page).display()
])

#let notice(tone, body) = block(
  width: 100%,
  fill: tones.at(tone).wash,
  stroke: (left: 2.5pt + tones.at(tone).ink),
  inset: (x: 10pt, y: 6pt),
  below: 5pt,
  breakable: false,
  body,
)

// What `printing.drawn` gave, at a width.
#let picture(drawing, width) = {
  let unit = width / drawing.width
  block(width: width, height: drawing.height * unit, breakable: false, {
    image(bytes(drawing.svg), format: "svg", width: 100%, height: 100%)
    for one in drawing.labels {
      let (side, shift) = (start: (left, 0), middle: (center, 0.5), end: (right, 1)).at(one.anchor)
      place(
        top + left,
        dx: one.x * unit - shift * width,
        dy: (one.y - 0.7 * one.size) * unit,
        block(width: width, align(side, text(one.size * unit, rgb(one.fill), one.text))),
      )
    }
  })
}

// What `letterhead.for_layout` gave, with its logo at most so high.
#let letterhead(head, height) = block(width: 100%, stroke: (bottom: 1pt + accent), inset: (bottom: 6pt), grid(
  columns: (auto, 1fr, auto),
  align: (left + horizon, left + horizon, right + horizon),
  if head.logo != none {
    pad(right: 10pt, context {
      let logo = image.with(bytes(head.logo), alt: head.name)
      if measure(logo(height: height)).width > 3 * height { logo(width: 3 * height) } else { logo(height: height) }
    })
  },
  bold(13pt, accent, head.name),
  pad(left: 10pt, block(width: 62mm, text(8pt, quiet, head.contact.join(linebreak())))),
))

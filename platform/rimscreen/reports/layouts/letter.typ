// Letters, each starting on a new page, from `letters/writing.py`.

#import "paper.typ": *
#show: paper.with(data.title)
#set text(11.5pt)
#set page(margin: (x: 22mm, top: 15mm, bottom: 20mm))
#set page(foreground: place(top + center, dy: 6mm, bold(10pt, bad, data.stamp)))

#let heads = data.letterheads.pairs().map(((number, head)) => (number, letterhead(head, 16mm))).to-dict()

#for sheet in data.sheets {
  // A letter that runs over says whose its next page is.
  let footer = context if counter(page).get().first() > 1 { text(8pt, quiet, sheet.reference) }
  page(footer: footer, {
    counter(page).update(1)
    // The address starts 50 mm down on the left, for a window envelope, in any language.
    block(width: 100%, height: 35mm, heads.at(str(sheet.letterhead)))
    let own-language = text.with(
      lang: sheet.language.split("_").first(),
      region: none,
      dir: if sheet.right_to_left { rtl } else { ltr },
    )
    grid(
      columns: (85mm, 1fr),
      column-gutter: 10mm,
      stack(dir: ltr, box(height: 36mm), block(sheet.to.join(linebreak()))),
      align(right, own-language(10pt, {
        block(below: 4pt, sheet.date)
        block(text(quiet, sheet.reference))
      })),
    )
    set block(width: 100%, above: 10pt)
    set par(leading: 1.5pt)
    own-language({
      block(sheet.greeting)
      block(above: 12pt, bold(15pt, sheet.heading))
      for warning in sheet.warnings { notice("warn", bold(warning)) }
      for paragraph in sheet.paragraphs { block(paragraph) }
      block(above: 16pt, breakable: false, sheet.closing)
    })
  })
}

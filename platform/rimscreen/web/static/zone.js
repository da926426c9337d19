// Offers the browser's time zone, until the programme has one.
const select = document.querySelector("select[data-guess]");
const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (select && [...select.options].some((option) => option.value === own)) select.value = own;

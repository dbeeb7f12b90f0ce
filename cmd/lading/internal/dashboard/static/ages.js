// Shows each <time> element as an age, by the server's clock.

const formatter = new Intl.RelativeTimeFormat("en");
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const secondsByUnit = [["day", 86400], ["hour", 3600], ["minute", 60]];

let clockOffset = 0;

/**
 * Adopts the time at which the server rendered page.
 * @param {HTMLElement} page
 */
export function setServerTime(page) {
  clockOffset = Number(page.dataset["now"]) - Date.now();
}

/** Returns the server's current time. */
export function getServerTime() {
  return new Date(Date.now() + clockOffset);
}

/** @param {ParentNode} root */
export function updateAges(root) {
  const now = getServerTime().getTime();
  for (const element of root.querySelectorAll("time")) {
    const seconds = (Date.parse(element.dateTime) - now) / 1000;
    const [unit, size] = secondsByUnit.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? ["second", 1];
    const age = formatter.format(Math.trunc(seconds / size), unit);
    if (element.textContent !== age) element.textContent = age;
  }
}

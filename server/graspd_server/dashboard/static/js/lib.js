// The vendored libraries, which load as globals. Whatever goes into an `html` template stays text.

export const { render, createContext } = preact;
export const { useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } = preactHooks;
export const html = htm.bind(preact.h);

/** A value that `read` gives, read again whenever `target` fires `event`. */
export function useOnEvent(target, event, read) {
  const [value, setValue] = useState(read);
  useLayoutEffect(() => {
    const update = () => setValue(read());
    target.addEventListener(event, update);
    return () => target.removeEventListener(event, update);
  }, []);
  return value;
}

/** Users choose the keys, and `constructor` is a fine name for a parameter. */
export const own = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);
